"""Pages. A view finds its objects through `studies.rights`, and changes them through a service."""
