"""What `serve`, `demo` and `worker` share."""

import signal
import sys
from collections.abc import Callable
from contextlib import nullcontext

from django.conf import settings
from django.core.wsgi import get_wsgi_application
from waitress import create_server

from studies.core.address import note_address, site_address
from studies.core.errors import Refusal
from workers.supervisor import running_workers

LARGEST_REQUEST = 20 * 10**9


def stop_cleanly_on_sigterm() -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))


def serve(host: str, port: int, when_listening: Callable[[str], None]) -> None:
    """Serve until interrupted, with local workers unless a broker is set. `when_listening` gets the address."""
    settings.ALLOWED_HOSTS.append(host)
    try:
        # Django, not waitress, decides from DERMASTUDY_URL whether to believe X-Forwarded-Proto.
        options = {"threads": 8, "max_request_body_size": LARGEST_REQUEST, "clear_untrusted_proxy_headers": False}
        server = create_server(get_wsgi_application(), host=host, port=port, **options)
    except (OSError, ValueError) as error:
        raise Refusal(f"Cannot listen on {host}:{port} ({error}). Choose another with --port.") from None
    stop_cleanly_on_sigterm()
    with nullcontext() if settings.CELERY_BROKER_URL else running_workers():
        note_address(f"http://{'127.0.0.1' if host == '0.0.0.0' else host}:{getattr(server, 'effective_port', port)}")
        when_listening(site_address())
        server.run()
