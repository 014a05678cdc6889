"""Starting and stopping the server."""

import asyncio
import gc
import logging
import os
import resource
import signal
import sys
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

import uvloop

from otel_feedback.browser.keys import Keyring
from otel_feedback.browser.routes import browser_routes
from otel_feedback.edge.access import Access, is_loopback
from otel_feedback.edge.context import Edge
from otel_feedback.edge.gate import Gate
from otel_feedback.errors import ConfigError
from otel_feedback.model.limits import MIB
from otel_feedback.server.config import Config, load_config
from otel_feedback.server.grpc import GrpcServer
from otel_feedback.server.health import Readiness
from otel_feedback.server.housekeeping import housekeeping
from otel_feedback.server.http import GRACE_S, HttpServer, http_app, json_app, listen
from otel_feedback.server.summary import print_summary
from otel_feedback.server.tls import Credentials, read_certificate
from otel_feedback.service.alerts.watch import alerting
from otel_feedback.service.themes.running import theming
from otel_feedback.store.opening import open_store

_log = logging.getLogger(__name__)


@dataclass
class Settings:
    data: Path
    store_url: str | None
    host: str
    grpc_port: int
    http_port: int
    config_file: Path | None = None


def check(settings: Settings, config: Config) -> None:
    """Refuse settings that are unsafe together."""
    if not config.auth.keys and not is_loopback(settings.host):
        raise ConfigError(f"without auth.keys in the config, the server listens only on loopback, not {settings.host}")


def serve(settings: Settings, config: Config) -> None:
    """Run until SIGINT or SIGTERM, then finish what was accepted. SIGHUP reloads keys and certificates."""
    check(settings, config)
    access = Access(config.auth.keys, config.auth.metrics_key)
    _prepare_process()
    with ExitStack() as running:
        store = open_store(settings.store_url, settings.data)
        running.callback(store.close)
        edge = Edge(config.open_core(store), access, Gate(config.max_request_mib * MIB))
        if config.exporters:
            from otel_feedback.exporters.engine.delivery import exporting

            running.enter_context(exporting(edge.core, config.exporters))
        running.enter_context(alerting(edge.core))
        running.enter_context(theming(edge.core))
        running.callback(edge.gate.close)
        running.enter_context(housekeeping(edge.core))
        uvloop.run(_serve_ports(edge, settings, config))


def _prepare_process() -> None:
    signal.signal(signal.SIGHUP, signal.SIG_IGN)  # until there is something to reload
    os.umask(0o077)
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # NumPy's pool would spin at start-up, and is never used
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    with suppress(ValueError, OSError):  # the usual 1,024 would allow few connections
        resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    logging.basicConfig(level=logging.WARNING, format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("otel_feedback").setLevel(logging.INFO)
    sys.setswitchinterval(0.0002)  # a thread that returns from SQLite gets the GIL back soon
    gc.freeze()
    gc.set_threshold(50_000, 20, 20)  # batches make many objects and few cycles


def _reload(config_file: Path | None, access: Access, keyring: Keyring, tls: Credentials | None) -> None:
    """Take the file's keys, signing keys and certificate: all of them, or none."""
    try:
        if config_file is None:
            raise ConfigError("the server was started without a config file")
        config = load_config(config_file)
        if access.has_keys and not config.auth.keys:  # as in a file caught half written
            raise ConfigError(f"{config_file} has no auth.keys, and only a restart opens the server to all")
        if bool(config.tls) != bool(tls):
            raise ConfigError("only a restart turns tls on or off")
        new_access = Access(config.auth.keys, config.auth.metrics_key)
        new_keyring = Keyring(config.auth.signing_keys, new_access.tenants)
        if tls and config.tls:
            tls.certificate = read_certificate(config.tls)
    except ConfigError as error:
        _log.error("not reloaded, so the keys and certificate stay as they were: %s", error)
    else:
        access.replace(new_access)
        keyring.replace(new_keyring)
        _log.info("reloaded keys and certificate from %s; other settings change at a restart", config_file)


async def _serve_ports(edge: Edge, settings: Settings, config: Config) -> None:
    stopping = asyncio.Event()
    for number in signal.SIGINT, signal.SIGTERM:
        asyncio.get_running_loop().add_signal_handler(number, stopping.set)
    host = f"[{settings.host}]" if ":" in settings.host else settings.host
    keyring = Keyring(config.auth.signing_keys, edge.access.tenants)
    tls = Credentials(config.tls) if config.tls else None
    asyncio.get_running_loop().add_signal_handler(
        signal.SIGHUP, _reload, settings.config_file, edge.access, keyring, tls
    )
    http_socket = listen(settings.host, settings.http_port, "--http-port")
    readiness = Readiness(edge.core.store)
    sockets = {HttpServer(http_app(edge, keyring, readiness.routes()), tls): http_socket}
    if config.browser:
        browser_socket = listen(config.browser.host or settings.host, config.browser.port, "browser.port")
        sockets[HttpServer(json_app(browser_routes(edge, keyring)), tls)] = browser_socket
    grpc = GrpcServer(edge, f"{host}:{settings.grpc_port}", tls)
    await grpc.start()
    serving = asyncio.gather(*(http.serve([socket]) for http, socket in sockets.items()))
    serving.add_done_callback(lambda _: stopping.set())
    scheme = "https" if config.tls else "http"
    print(f"OTLP/gRPC        {host}:{grpc.port}")
    print(f"OTLP/HTTP, API   {scheme}://{host}:{http_socket.getsockname()[1]}")
    print(f"Review page      {scheme}://{host}:{http_socket.getsockname()[1]}/")
    if config.browser:
        print(f"Browser votes    port {browser_socket.getsockname()[1]}")
    print_summary(config)
    print("otel-feedback is ready", flush=True)
    watching = asyncio.create_task(readiness.watch(grpc.set_ready))
    await stopping.wait()
    watching.cancel()
    edge.core.stopping.set()
    for http in sockets:
        http.should_exit = True
    await asyncio.gather(serving, grpc.stop(GRACE_S))
