"""Every setting, typed. `common/settings_sources.py` gathers their values."""

import os
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, SecretStr, model_validator
from pydantic_settings import BaseSettings, SettingsConfigDict
from yarl import URL

_SECRET_ENDINGS = ("_key", "_token", "_secret", "_password")
_LOOPBACK_FOR = {"0.0.0.0": "127.0.0.1", "::": "::1"}
_IN_MEMORY = "memory"


class SettingsError(Exception):
    """A setting can't be used; the message names it and says what is allowed."""


def _http_url(text: str) -> str:
    url = URL(text)
    if url.scheme not in ("http", "https") or not url.host:
        raise ValueError("should be an http:// or https:// URL")
    if url.user or url.password:
        raise ValueError("should be a URL without a user name or password")
    return text


def _store_url(url: SecretStr) -> SecretStr:
    text = url.get_secret_value()
    if text != _IN_MEMORY and not text.startswith(("postgresql://", "postgres://")):
        raise ValueError('should be a postgresql:// URL or "memory"; leave it out for SQLite in data_dir')
    return url


def _default_data_dir() -> Path:
    data_home = os.environ.get("XDG_DATA_HOME")
    if data_home:
        return Path(data_home) / "tierwise"
    return Path.home() / ".local/share/tierwise"


LogFormat = Literal["text", "json"]
HttpUrl = Annotated[str, AfterValidator(_http_url)]
StoreUrl = Annotated[SecretStr, AfterValidator(_store_url)]
UserPath = Annotated[Path, AfterValidator(Path.expanduser)]
VariableName = Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class ModelOverride(Section):
    """What to believe of a model instead of the price map, and its own budget."""

    window: int | None = Field(None, ge=512)
    budget: int | None = Field(None, ge=1000)
    cliff: int | None = Field(None, ge=0)
    input_price: float | None = Field(None, ge=0)
    output_price: float | None = Field(None, ge=0)
    cache_read: float | None = Field(None, ge=0, le=1)
    cache_write: float | None = Field(None, ge=1)
    cache_seconds: float | None = Field(None, gt=0)
    markers: Literal["cache_control", "prompt_cache_breakpoint", "none"] | None = None
    bound_thinking: bool | None = None
    needs_reasoning: bool | None = None


class Tool(Section):
    """What one of an app's tools is for, so that a rewrite keeps what the agent needs of it."""

    role: Literal["read", "edit", "write", "run", "poll", "plan", "todo", "task", "ask", "skill", "report", "other"]
    argument: str = ""  # the one that holds the path, or the command

    @model_validator(mode="after")
    def _names_its_argument(self) -> Self:
        if self.role in ("read", "edit", "write", "run") and not self.argument:
            what = "command" if self.role == "run" else "path"
            raise ValueError(f"should have an argument: the name of the one that holds the {what}")
        return self


class Litellm(Section):
    """A provider that is reached through litellm. Any other field is one of litellm's own, such as aws_region_name."""

    model_config = ConfigDict(extra="allow")

    provider: str = Field(pattern=r"^[a-z0-9_-]+$")
    model: str | None = None  # the provider's name for it, if the client's differs
    api_base: HttpUrl | None = None

    @model_validator(mode="after")
    def _holds_no_secret(self) -> Self:
        for name in self.model_extra or ():
            if name.endswith(_SECRET_ENDINGS):
                raise ValueError(f"{name} belongs in the environment: use key_env, or the provider's own variables")
        return self


class Route(Section):
    """Where the requests for some models go, and with whose key."""

    model: str = Field(min_length=1)  # a pattern
    upstream: HttpUrl | None = None
    litellm: Litellm | None = None
    key_env: VariableName | None = None
    budget: int | None = Field(None, ge=1000)

    @property
    def holds_key(self) -> bool:
        return bool(self.key_env or self.litellm)  # litellm finds cloud credentials by itself

    @model_validator(mode="after")
    def _has_one_destination(self) -> Self:
        has_upstream = self.upstream is not None
        has_litellm = self.litellm is not None
        if has_upstream == has_litellm:
            raise ValueError("should have either upstream or litellm")
        return self


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="TIERWISE_", env_nested_delimiter="__", extra="forbid", frozen=True)

    # Serving and storing
    host: str = "127.0.0.1"
    port: int = Field(8787, ge=0, le=65535)
    upstream: HttpUrl | None = None
    upstream_timeout: float = Field(900, gt=0)  # seconds of silence
    data_dir: UserPath = Field(default_factory=_default_data_dir)
    store: StoreUrl | None = None  # instead of SQLite in data_dir
    store_megabytes: int = Field(256, ge=1, le=1_000_000)  # the size of a store in memory
    archive_key_env: VariableName | None = None
    keep_days: float | None = Field(None, ge=1, allow_inf_nan=False)
    workers: int = Field(1, ge=1, le=256)
    mirror_dir: UserPath | None = None

    # Rewriting
    budget: int = Field(96_000, ge=1000)
    side_model: str | None = Field(None, min_length=1)
    side_tokens_per_day: int = Field(5_000_000, ge=0)  # for each tenant
    subscription_side_calls: bool = False
    summaries: bool = True

    # Steering
    commands: bool = True  # such as /compact, typed as a message
    self_manage: bool = False
    notes_file: UserPath | None = None
    project_notes: dict[str, UserPath] = {}  # by project
    notes_writable: bool = False

    # Memory
    memory: bool = False
    memory_sign_off: bool = False  # every fact waits
    brief_tokens: int = Field(1000, ge=100)
    dream_after: float = Field(600, ge=0)  # seconds of quiet
    dream_tokens_per_day: int = Field(300_000, ge=0)  # for each tenant
    embeddings: str | None = Field(None, min_length=1)

    # Operating
    admin_token: SecretStr | None = Field(None, min_length=16)
    admin_hosts: list[str] = []
    log_format: LogFormat = "text"
    shadow: bool = False
    holdout: float = Field(0, ge=0, le=1)  # the share of conversations that go out untouched
    single_user: bool = False
    trust_tenant_header: bool = False
    tenants: dict[str, list[str]] = {}  # a name, and the SHA-256 of each of its keys
    sigv4: bool = False  # check callers' AWS signatures, and sign again
    sigv4_profiles: list[Annotated[str, Field(min_length=1)]] = []  # instead of the AWS SDK's default credentials

    # Models
    models: dict[str, ModelOverride] = {}  # by pattern
    tools: dict[str, Tool] = {}  # by name
    routes: list[Route] = []  # the first that matches

    @model_validator(mode="after")
    def _held_keys_need_tenants(self) -> Self:
        holds_key = any(route.holds_key for route in self.routes)
        lists_client_keys = any(self.tenants.values())
        if holds_key and not lists_client_keys:
            raise ValueError("routes: key_env and litellm spend the proxy's own key, so list client keys under tenants")
        return self

    @model_validator(mode="after")
    def _writable_notes_need_self_manage(self) -> Self:
        if self.notes_writable and not self.self_manage:
            raise ValueError("notes_writable: needs self_manage, which gives the model the tool")
        return self

    @model_validator(mode="after")
    def _profiles_need_sigv4(self) -> Self:
        if self.sigv4_profiles and not self.sigv4:
            raise ValueError("sigv4_profiles: needs sigv4, which turns signing on")
        return self

    @model_validator(mode="after")
    def _memory_is_one_process_and_no_file(self) -> Self:
        if not self.stores_in_memory:
            return self
        if self.workers > 1:
            raise ValueError('workers: store = "memory" belongs to one process, so it needs workers = 1')
        if self.mirror_dir:
            raise ValueError('mirror_dir: would write to disk, where store = "memory" keeps nothing')
        if self.archive_key_env:
            raise ValueError('archive_key_env: store = "memory" has no file to encrypt')
        return self

    @model_validator(mode="after")
    def _no_plain_mirror_beside_a_key(self) -> Self:
        if self.archive_key_env and self.mirror_dir:
            raise ValueError("mirror_dir: would keep in plain files what archive_key_env encrypts; set only one")
        return self

    @property
    def stores_in_memory(self) -> bool:
        return self.store is not None and self.store.get_secret_value() == _IN_MEMORY

    @property
    def postgresql_url(self) -> str | None:
        if self.store is None or self.stores_in_memory:
            return None
        return self.store.get_secret_value()

    def origin(self, port: int) -> str:
        """Returns the address at which this machine reaches a proxy that listens on `host`."""
        host = _LOOPBACK_FOR.get(self.host, self.host)
        if ":" in host:
            host = f"[{host}]"
        return f"http://{host}:{port}"

    @property
    def model_overrides(self) -> dict[str, dict[str, Any]]:
        """For each pattern in `models`, the fields that were given."""
        overrides = {}
        for pattern, override in self.models.items():
            overrides[pattern] = override.model_dump(exclude_none=True)
        return overrides
