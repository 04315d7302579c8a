"""What is stored: tasks, metadata and their migrations, and how files are written safely."""
