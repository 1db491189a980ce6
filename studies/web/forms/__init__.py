"""Forms of the pages and the admin. They collect input; the services decide whether it can be used."""
