"""Audits of data, and metrics, reports and explanations of models."""
