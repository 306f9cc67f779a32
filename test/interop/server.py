"""A `forebear serve` process with TLS, an API key and SQLite, and the SDK pointed at it."""

import json
import os
import subprocess
import threading
from pathlib import Path

import sasy
from sasy.auth.hooks import APIKeyAuthHook


class Server:
    def __init__(self, *flags):
        Path("keys.json").write_text(json.dumps([{"key": "interop-key", "principal": "python"}]))
        self.flags = ["--tls-cert", "server.crt", "--tls-key", "server.key", "--api-keys", "keys.json", "--store", "sessions.db", *flags]
        self.port = 0
        self.start()

    def start(self):
        command = [os.environ["NODE"], os.environ["FOREBEAR"], "serve", "--port", str(self.port), *self.flags]
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
        self.port = json.loads(self.process.stdout.readline())["port"]
        self.reader = threading.Thread(target=self.process.stdout.read)
        self.reader.start()
        self.connect("interop-key")

    def connect(self, key):
        sasy.configure(sasy_url=f"127.0.0.1:{self.port}", ca_path="server.crt", auth_hook=APIKeyAuthHook(key), otel_enabled=False)

    def stop(self):
        self.process.terminate()
        self.reader.join()
        self.process.stdout.close()
        if self.process.wait() != 0:
            raise RuntimeError("The server did not stop cleanly")
