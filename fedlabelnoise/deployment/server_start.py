"""Once the SuperLink is up: register the sites' keys, open the proxy, and submit the run.

The launcher's supervisor starts this, and ends it with everything else.

Usage: python -m fedlabelnoise.deployment.server_start BUNDLE SUPERLINK_PORT ADDRESS APP SITE...
"""

import json
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import uvicorn

from fedlabelnoise.deployment import proxy
from fedlabelnoise.deployment.bundle import Address, Bundle


def listen(address: Address) -> socket.socket:
    family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
    return socket.create_server(address, family=family)


def main(bundle: Bundle, port: int, address: Address, app: str, sites: list[str]) -> None:
    def register(site: str) -> None:
        command = ["flwr", "supernode", "register", str(bundle.public_key(site)), "--name", site]
        said = subprocess.run([*command, "--format", "json"], capture_output=True, text=True)
        if '"success": true' not in said.stdout:
            sys.exit(f"ERROR: Cannot register {site}: {json.dumps(said.stdout + said.stderr)}")

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(register, sites))
    config = uvicorn.Config(
        proxy.fleet_proxy(proxy.client_for(port, bundle.authority)),
        ssl_certfile=bundle.certificate,
        ssl_keyfile=bundle.key("server"),
        log_level="warning",
        timeout_keep_alive=75,
    )
    threading.Thread(
        target=uvicorn.Server(config).run, args=([listen(address)],), daemon=True
    ).start()
    subprocess.run(["flwr", "run", app, "--stream"])


if __name__ == "__main__":
    bundle_path, superlink_port, public, app_path, *names = sys.argv[1:]
    main(Bundle(Path(bundle_path)), int(superlink_port), Address.of(public), app_path, names)
