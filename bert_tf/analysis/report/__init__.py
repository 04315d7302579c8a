"""report.html: one self-contained page that says whether a model can be trusted."""
