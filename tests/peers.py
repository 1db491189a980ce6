"""An OpenID provider and a mail server on loopback. Each can be told to refuse or to hang."""

import asyncio
import base64
import hashlib
import json
import secrets
import threading
import time
from email import message_from_bytes, policy
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

import jwt
from aiosmtpd.controller import Controller
from cryptography.hazmat.primitives.asymmetric import rsa

from tests.servers import free_port, wait_until

HANG_SECONDS = 4


class ProviderRequest(BaseHTTPRequestHandler):
    def reply(self, status, body="", **headers):
        self.send_response(status)
        for name, value in {"Content-Type": "application/json", **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def do_GET(self):
        provider, address = self.server, urlsplit(self.path)
        if address.path == "/authorize":
            asked, code = dict(parse_qsl(address.query)), secrets.token_hex()
            provider.asked = asked
            provider.codes[code] = asked["code_challenge"]
            answer = {"error": "access_denied"} if provider.mood == "refuses" else {"code": code}
            self.reply(302, Location=f"{asked['redirect_uri']}?{urlencode(answer | {'state': asked['state']})}")
        elif provider.mood == "hangs":
            time.sleep(HANG_SECONDS)
        else:
            paths = {
                "authorization_endpoint": "/authorize",
                "token_endpoint": "/token",
                "jwks_uri": "/keys",
                "issuer": "",
            }
            self.reply(200, {name: provider.url + path for name, path in paths.items()})

    def do_POST(self):
        provider = self.server
        asked = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
        challenge = base64.urlsafe_b64encode(hashlib.sha256(asked["code_verifier"].encode()).digest()).decode()
        if provider.mood == "hangs later":
            time.sleep(HANG_SECONDS)
        elif asked["client_secret"] != "shared secret" or provider.codes.pop(asked["code"]) != challenge.rstrip("="):
            self.reply(400, {"error": "invalid_grant"})
        else:
            claims = {"iss": provider.url, "aud": "dermastudy", "exp": int(time.time()) + 60, **provider.person}
            self.reply(200, {"access_token": "unused", "id_token": jwt.encode(claims, provider.key, "RS256")})

    def log_message(self, *_):
        pass


class Provider(ThreadingHTTPServer):
    """It signs on whoever `person` says."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), ProviderRequest)
        self.url = f"http://localhost:{self.server_port}"  # another origin than the site's
        self.key, self.codes, self.person, self.mood = rsa.generate_private_key(65537, 2048), {}, {}, ""
        self.variables = {
            "DERMASTUDY_OIDC_URL": self.url,
            "DERMASTUDY_OIDC_CLIENT_ID": "dermastudy",
            "DERMASTUDY_OIDC_CLIENT_SECRET": "shared secret",
            "DERMASTUDY_OIDC_NAME": "Hospital ID",
        }
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class MailServer:
    def __init__(self):
        self.received, self.mood = [], ""
        self.controller = Controller(self, hostname="127.0.0.1", port=free_port())
        self.variables = {"DERMASTUDY_SMTP_URL": f"smtp://127.0.0.1:{self.controller.port}"}

    async def handle_DATA(self, server, session, envelope):
        if self.mood == "hangs":
            await asyncio.sleep(HANG_SECONDS)
        if self.mood:
            return "550 Refused"
        self.received.append(message_from_bytes(envelope.content, policy=policy.default))
        return "250 OK"

    def next_mail(self, address, subject):
        wait_until(lambda: self.received, what=f"a mail to {address}")
        mail = self.received.pop(0)
        assert (mail["To"], mail["Subject"]) == (address, f"dermastudy: {subject}")
        return mail.get_content()

    def __enter__(self):
        self.controller.start()
        return self

    def __exit__(self, *_):
        self.controller.stop()
