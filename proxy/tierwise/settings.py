"""Every setting, typed. Flags come first, then TIERWISE_* variables, then a TOML file."""

import codecs
import os
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, SecretStr, ValidationError, model_validator
from pydantic_settings import BaseSettings, EnvSettingsSource, SettingsConfigDict
from pydantic_settings import SettingsError as UnreadableVariable
from yarl import URL

_SECRET_ENDINGS = ("_key", "_token", "_secret", "_password")
_UTF16_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_LOOPBACK_FOR = {"0.0.0.0": "127.0.0.1", "::": "::1"}
_IN_MEMORY = "memory"

_Table = dict[str, Any]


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
    def model_overrides(self) -> dict[str, _Table]:
        """For each pattern in `models`, the fields that were given."""
        overrides = {}
        for pattern, override in self.models.items():
            overrides[pattern] = override.model_dump(exclude_none=True)
        return overrides


def load(config: Path | None = None, **flags: Any) -> Settings:
    """Gathers the settings from all three sources. A flag that is None was not given."""
    from_flags = {name: value for name, value in flags.items() if value is not None}
    from_file = _from_file(config)
    try:
        from_environment = EnvSettingsSource(Settings)()
        values = _merged(from_file, from_environment) | from_flags
        return Settings(**values)
    except ValidationError as error:
        lines = [_explained(fault) for fault in error.errors()]
        raise SettingsError("\n".join(lines)) from None
    except UnreadableVariable as error:
        raise SettingsError(f"{error}: a TIERWISE_* variable that holds a table should be JSON") from None


def _from_file(config: Path | None) -> _Table:
    """Reads the file that the flag names, or else the one in TIERWISE_CONFIG, if there is either."""
    name = config or os.environ.get("TIERWISE_CONFIG")
    if not name:
        return {}
    path = Path(name)
    try:
        raw = path.read_bytes()
        encoding = "utf-16" if raw.startswith(_UTF16_MARKS) else "utf-8-sig"
        return tomllib.loads(raw.decode(encoding))
    except OSError as error:
        raise SettingsError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise SettingsError(f"{path}: should be saved as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise SettingsError(f"{path}: not valid TOML: {error}") from None


def _merged(under: _Table, over: _Table) -> _Table:
    """Lays one table over another. Tables that both hold are merged in turn."""
    merged = dict(under)
    for name, value in over.items():
        below = under.get(name)
        if isinstance(value, dict) and isinstance(below, dict):
            merged[name] = _merged(below, value)
        else:
            merged[name] = value
    return merged


def _explained(fault: Any) -> str:
    """Words one of pydantic's complaints for the user. The value is left out, since it may be a key."""
    location = fault["loc"]
    name = ".".join(map(str, location))
    known = ", ".join(_section_at(location).model_fields)
    if fault["type"] == "extra_forbidden":
        return f"{name}: no such setting; there are {known}"
    if fault["type"] == "model_type":
        return f"{name}: should be a table; its settings are {known}"
    message: str = fault["msg"]
    message = message.removeprefix("Value error, ").removeprefix("Input ")
    if name:
        return f"{name}: {message}"
    return message


def _section_at(location: tuple[str | int, ...]) -> type[BaseModel]:
    """Returns the class that defines the settings at a place in the file."""
    match location:
        case ("routes", _, "litellm"):
            return Litellm
        case ("routes", _, *_):
            return Route
        case ("models", _, *_):
            return ModelOverride
        case ("tools", _, *_):
            return Tool
    return Settings
