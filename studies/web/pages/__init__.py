"""Pages. A view finds its objects through `studies.core.rights`, and changes them through a service."""
