"""What a user asks the runner to do: evaluate, preview, resume, rescore, or import a table."""
