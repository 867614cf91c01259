"""Settings: arguments first, then the environment, then `skillgraph.toml` in the home folder.

Nothing is read from the working directory, where a cloned repository could name the server that
receives every prompt.
"""

import tomllib
from pathlib import Path
from typing import Any

import pydantic_settings
from pydantic import Field, PositiveFloat, PositiveInt, SecretStr, ValidationError
from pydantic_settings import BaseSettings, PydanticBaseSettingsSource, SettingsConfigDict

from skillgraph.errors import SettingsError
from skillgraph.home import find_home

DEFAULT_ENCODER = "Xenova/all-MiniLM-L6-v2"


class Settings(BaseSettings):
    """Field `x` is `SKILLGRAPH_X` in the environment; the Neo4j fields keep their usual names."""

    model_config = SettingsConfigDict(
        env_prefix="SKILLGRAPH_", env_ignore_empty=True, frozen=True, extra="forbid"
    )

    home: Path
    encoder: str = DEFAULT_ENCODER
    budget: PositiveInt = 10_000

    neo4j_uri: str | None = Field(None, validation_alias="neo4j_uri")
    neo4j_username: str = Field("neo4j", validation_alias="neo4j_username")
    neo4j_password: SecretStr | None = Field(None, validation_alias="neo4j_password")
    neo4j_database: str | None = Field(None, validation_alias="neo4j_database")

    llm_url: str | None = None
    llm_model: str | None = None
    llm_api_key: SecretStr | None = None
    llm_timeout: PositiveFloat = 60.0  # seconds for one call
    llm_concurrency: int = Field(4, ge=1, le=256)
    llm_cache: bool = True
    llm_vllm_options: dict[str, Any] = {}  # for `vllm.LLM`, when the URL is "in-process"
    llm_verifier_units: PositiveInt = 16
    llm_overrule_odds: float = Field(9.0, ge=1)

    # Caps on what one context may spend.
    llm_max_calls: PositiveInt = 64
    llm_max_tokens: PositiveInt = 100_000
    llm_max_seconds: PositiveFloat = 120.0

    # A role's own model and server. The model "off" leaves the role to its local default.
    llm_gate_model: str | None = None
    llm_gate_url: str | None = None
    llm_gate_api_key: SecretStr | None = None
    llm_verifier_model: str | None = None
    llm_verifier_url: str | None = None
    llm_verifier_api_key: SecretStr | None = None
    llm_rewriter_model: str | None = None
    llm_rewriter_url: str | None = None
    llm_rewriter_api_key: SecretStr | None = None
    llm_renderer_model: str | None = None
    llm_renderer_url: str | None = None
    llm_renderer_api_key: SecretStr | None = None
    llm_teacher_model: str | None = None
    llm_teacher_url: str | None = None
    llm_teacher_api_key: SecretStr | None = None
    llm_writer_model: str | None = None
    llm_writer_url: str | None = None
    llm_writer_api_key: SecretStr | None = None

    serve_token: SecretStr | None = None
    store_tasks: bool = False

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        env_settings: PydanticBaseSettingsSource,
        dotenv_settings: PydanticBaseSettingsSource,
        file_secret_settings: PydanticBaseSettingsSource,
    ) -> tuple[Any, ...]:
        return init_settings, env_settings, lambda: _read_file(init_settings()["home"] / "skillgraph.toml")

    @classmethod
    def load(cls, home: str | Path | None = None, **given: Any) -> "Settings":
        """Read the settings. An argument of None counts as not given."""
        given = {name: value for name, value in given.items() if value is not None}
        folder = find_home(home)
        try:
            return cls(home=folder, **given)
        except ValidationError as error:
            first = error.errors()[0]
            cause = "there is no such setting" if first["type"] == "extra_forbidden" else first["msg"]
            raise SettingsError(
                f"Setting {first['loc'][0]}: {cause}. "
                f"Correct it in the flags, the environment or {folder / 'skillgraph.toml'}."
            ) from None  # the original quotes the value, which may be a secret
        except pydantic_settings.SettingsError as error:
            raise SettingsError(f"Settings: {error}. Write that variable as JSON.") from None

    @property
    def names_a_model(self) -> bool:
        """Whether any step of building a context may use a language model."""
        own = self.llm_gate_model, self.llm_verifier_model, self.llm_rewriter_model, self.llm_renderer_model
        urls = self.llm_gate_url, self.llm_verifier_url, self.llm_rewriter_url, self.llm_renderer_url
        return any((self.llm_model, self.llm_url, *own, *urls))

    def folder(self, name: str) -> Path:
        """A folder for state inside the home, created so that only its owner can enter it."""
        self.home.mkdir(mode=0o700, parents=True, exist_ok=True)
        (self.home / name).mkdir(mode=0o700, exist_ok=True)
        return self.home / name


def _read_file(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text("utf-8-sig"))
    except FileNotFoundError:
        return {}
    except (OSError, ValueError) as error:
        raise SettingsError(f"Cannot read {path}: {error}. Save it as UTF-8 TOML, or remove it.") from error
