"""Runs jobs: in local processes by default, or fed by Celery when a broker is set."""
