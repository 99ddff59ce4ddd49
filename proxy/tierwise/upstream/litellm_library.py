"""Loading litellm: late, off the event loop, and with nothing fetched, reported or printed."""

import asyncio
import importlib
import logging
import os
import threading
from typing import Any

_ENVIRONMENT = {
    "LITELLM_MODE": "PRODUCTION",  # otherwise it reads a .env file
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    "MAX_IMAGE_URL_DOWNLOAD_SIZE_MB": "0",  # otherwise a client's message can make this host fetch a URL
}
_SWITCHES = {
    "telemetry": False,
    "suppress_debug_info": True,
    "disable_hf_tokenizer_download": True,
    "turn_off_message_logging": True,
}

_lock = threading.Lock()
_loaded: Any = None


def load() -> Any:
    """Returns the litellm module. The first call imports it, which takes seconds."""
    global _loaded
    with _lock:
        if _loaded is None:
            os.environ.update(_ENVIRONMENT)
            library = importlib.import_module("litellm")
            for name, value in _SWITCHES.items():
                setattr(library, name, value)
            logging.getLogger("LiteLLM").disabled = True  # its lines quote requests and providers' errors
            _ = library.acompletion, library.provider_list  # much of it loads on first use
            _loaded = library
    return _loaded


async def loaded() -> Any:
    """Returns the litellm module, and imports it in a thread so that other requests go on."""
    return _loaded or await asyncio.to_thread(load)


async def close() -> None:
    """Closes litellm's connections, if it was ever loaded."""
    if _loaded:
        await _loaded.close_litellm_async_clients()
        _loaded.in_memory_llm_clients_cache.flush_cache()
