"""Every setting, typed. Flags come first, then TIERWISE_* variables, then a TOML file."""

import os
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, SecretStr, ValidationError, model_validator
from pydantic_settings import BaseSettings, EnvSettingsSource, SettingsConfigDict
from pydantic_settings import SettingsError as UnreadableVariable
from yarl import URL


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
    if not url.get_secret_value().startswith(("postgresql://", "postgres://")):
        raise ValueError("should be a postgresql:// URL; leave it out for SQLite in data_dir")
    return url


def _default_data_dir() -> Path:
    return Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local/share") / "tierwise"


HttpUrl = Annotated[str, AfterValidator(_http_url)]
UserPath = Annotated[Path, AfterValidator(Path.expanduser)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class ModelOverride(Section):
    """What to believe of a model instead of the price map."""

    window: int | None = Field(None, ge=512)
    cliff: int | None = Field(None, ge=0)
    input_price: float | None = Field(None, ge=0)
    output_price: float | None = Field(None, ge=0)
    cache_read: float | None = Field(None, ge=0, le=1)
    cache_write: float | None = Field(None, ge=1)
    cache_seconds: float | None = Field(None, gt=0)
    markers: Literal["cache_control", "prompt_cache_breakpoint", "none"] | None = None
    bound_thinking: bool | None = None
    needs_reasoning: bool | None = None


class Litellm(Section):
    """Any other field is one of litellm's own parameters, such as aws_region_name."""

    model_config = ConfigDict(extra="allow")

    provider: str = Field(pattern=r"^[a-z0-9_-]+$")
    model: str | None = None  # the provider's name for it, if the client's differs
    api_base: HttpUrl | None = None

    @model_validator(mode="after")
    def _holds_no_secret(self) -> Self:
        for name in self.model_extra or ():
            if name.endswith(("_key", "_token", "_secret", "_password")):
                raise ValueError(f"{name} belongs in the environment: use key_env, or the provider's own variables")
        return self


class Route(Section):
    model: str = Field(min_length=1)  # a pattern
    upstream: HttpUrl | None = None
    litellm: Litellm | None = None
    key_env: str | None = Field(None, pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")

    @property
    def holds_key(self) -> bool:
        return bool(self.key_env or self.litellm)  # litellm finds cloud credentials by itself

    @model_validator(mode="after")
    def _leads_one_way(self) -> Self:
        if (self.upstream is None) == (self.litellm is None):
            raise ValueError("should have either upstream or litellm")
        return self


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="TIERWISE_", env_nested_delimiter="__", extra="forbid", frozen=True)

    host: str = "127.0.0.1"
    port: int = Field(8787, ge=0, le=65535)
    upstream: HttpUrl | None = None
    upstream_timeout: float = Field(900, gt=0)  # seconds of silence
    data_dir: UserPath = Field(default_factory=_default_data_dir)
    store: Annotated[SecretStr, AfterValidator(_store_url)] | None = None  # instead of SQLite in data_dir
    workers: int = Field(1, ge=1, le=256)
    mirror_dir: UserPath | None = None
    budget: int = Field(96_000, ge=1000)
    side_model: str | None = Field(None, min_length=1)
    side_tokens_per_day: int = Field(5_000_000, ge=0)  # for each tenant
    summaries: bool = True
    self_manage: bool = False
    notes_file: UserPath | None = None
    project_notes: dict[str, UserPath] = {}  # by project
    notes_writable: bool = False
    memory: bool = False
    memory_sign_off: bool = False  # every fact waits
    brief_tokens: int = Field(1000, ge=100)
    dream_after: float = Field(600, ge=0)  # seconds of quiet
    dream_tokens_per_day: int = Field(300_000, ge=0)  # for each tenant
    embeddings: str | None = Field(None, min_length=1)
    admin_token: SecretStr | None = Field(None, min_length=16)
    admin_hosts: list[str] = []
    shadow: bool = False
    single_user: bool = False
    trust_tenant_header: bool = False
    tenants: dict[str, list[str]] = {}  # a name, and the SHA-256 of each of its keys
    models: dict[str, ModelOverride] = {}  # by pattern
    routes: list[Route] = []  # the first that matches

    @model_validator(mode="after")
    def _guards_held_keys(self) -> Self:
        if any(route.holds_key for route in self.routes) and not any(self.tenants.values()):
            raise ValueError("routes: key_env and litellm spend the proxy's own key, so list client keys under tenants")
        return self

    @model_validator(mode="after")
    def _has_a_writer(self) -> Self:
        if self.notes_writable and not self.self_manage:
            raise ValueError("notes_writable: needs self_manage, which gives the model the tool")
        return self

    def origin(self, port: int) -> str:
        """Where this machine reaches a proxy that listens on `host`."""
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(self.host, self.host)
        return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"

    @property
    def model_overrides(self) -> dict[str, dict[str, Any]]:
        return {pattern: fields.model_dump(exclude_none=True) for pattern, fields in self.models.items()}


def load(config: Path | None = None, **flags: Any) -> Settings:
    """Flags that are None were not given."""
    config = config or (Path(named) if (named := os.environ.get("TIERWISE_CONFIG")) else None)
    try:
        values = _merged(_read(config) if config else {}, EnvSettingsSource(Settings)())
        return Settings(**values | {name: value for name, value in flags.items() if value is not None})
    except ValidationError as error:
        raise SettingsError("\n".join(map(_explained, error.errors()))) from None
    except UnreadableVariable as error:
        raise SettingsError(f"{error}: a TIERWISE_* variable that holds a table should be JSON") from None


def _read(path: Path) -> dict[str, Any]:
    try:
        raw = path.read_bytes()
        return tomllib.loads(raw.decode("utf-16" if raw[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig"))
    except OSError as error:
        raise SettingsError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise SettingsError(f"{path}: should be saved as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise SettingsError(f"{path}: not valid TOML: {error}") from None


def _merged(under: dict[str, Any], over: dict[str, Any]) -> dict[str, Any]:
    both = [name for name, value in over.items() if isinstance(value, dict) and isinstance(under.get(name), dict)]
    return under | over | {name: _merged(under[name], over[name]) for name in both}


_SECTIONS: dict[str, type[BaseModel]] = {"routes": Route, "models": ModelOverride}


def _explained(error: Any) -> str:
    """Values are left out, since one may be a key."""
    key = ".".join(map(str, error["loc"]))
    if error["type"] == "extra_forbidden":
        section = _SECTIONS.get(error["loc"][0], Settings) if len(error["loc"]) > 1 else Settings
        return f"{key}: no such setting; there are {', '.join(section.model_fields)}"
    message = error["msg"].removeprefix("Value error, ").removeprefix("Input ")
    return f"{key}: {message}" if key else message
