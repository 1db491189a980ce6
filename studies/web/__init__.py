"""Pages, the API and the admin. They read input and show output, and call the same functions as commands do."""
