"""The REST API. Each module has one resource: its serializers, and a view that calls the services."""
