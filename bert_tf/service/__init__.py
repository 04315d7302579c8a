"""The HTTP service: /predict, /explain and a page for trying texts."""
