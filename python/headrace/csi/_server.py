"""The three services, on a Unix socket."""

import logging
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib.metadata import version
from typing import Any, get_type_hints

import grpc

from headrace.csi import _messages as m
from headrace.csi._calls import CallError
from headrace.csi._controller import Controller
from headrace.csi._node import Node
from headrace.csi._wire import decode, encode

NAME = "headrace"
_THREADS = 32

_log = logging.getLogger(__package__)


def start_server(path: str, controller: Controller, node: Node) -> grpc.Server:
    services: dict[str, dict[str, Callable[[Any], Any]]] = {
        "Identity": {"GetPluginInfo": _info, "GetPluginCapabilities": _abilities, "Probe": _probe},
        "Controller": {
            "ControllerGetCapabilities": controller.abilities,
            "CreateVolume": controller.create,
            "DeleteVolume": controller.delete,
            "ControllerExpandVolume": controller.expand,
            "ValidateVolumeCapabilities": controller.validate,
            "ListVolumes": controller.list_page,
        },
        "Node": {
            "NodeGetCapabilities": node.abilities,
            "NodeGetInfo": node.info,
            "NodePublishVolume": node.publish,
            "NodeUnpublishVolume": node.unpublish,
            "NodeGetVolumeStats": node.statistics,
        },
    }
    handlers = [
        grpc.method_handlers_generic_handler(
            f"csi.v1.{service}", {name: _handler(name, call) for name, call in calls.items()}
        )
        for service, calls in services.items()
    ]
    server = grpc.server(ThreadPoolExecutor(_THREADS), handlers)
    # The socket's mode is all that authenticates a caller.
    umask = os.umask(0o177)
    try:
        server.add_insecure_port(f"unix:{path}")
    finally:
        os.umask(umask)
    server.start()
    return server


def _handler(name: str, call: Callable[[Any], Any]) -> "grpc.RpcMethodHandler[Any, Any]":
    def answer(request: Any, context: grpc.ServicerContext) -> Any:
        try:
            return call(request)
        except (CallError, OSError) as error:
            code = error.code if isinstance(error, CallError) else grpc.StatusCode.INTERNAL
            _log.warning("%s: %s: %s", name, code.name, error)
            context.abort(code, str(error))

    request_type = next(iter(get_type_hints(call).values()))
    return grpc.unary_unary_rpc_method_handler(answer, partial(decode, request_type), encode)


def _info(_: m.Empty) -> m.PluginInfo:
    return m.PluginInfo(NAME, version("headrace"))


def _abilities(_: m.Empty) -> m.Abilities:
    return m.Abilities(
        (m.Ability(m.Kind(m.HAS_CONTROLLER)), m.Ability(expansion=m.Kind(m.EXPANDS_ONLINE)))
    )


def _probe(_: m.Empty) -> m.Empty:
    """It does not ask the catalog: a restart would not mend that, and would end the mounts."""
    return m.Empty()
