"""The errors that skillgraph raises. Each message is one line with the cause and the remedy."""

import importlib.util


class SkillGraphError(Exception):
    """The root of every error that a caller is expected to handle."""


class InputError(SkillGraphError):
    """A folder, file, task or argument cannot be used as given."""


class LimitError(InputError):
    """An input is past a documented limit."""


class NotFoundError(InputError):
    """No skill, unit, version, tag or query has that name."""


class SettingsError(SkillGraphError):
    """A setting is invalid, or an extra is not installed."""


class ModelError(SkillGraphError):
    """An encoder or a language model could not be loaded or reached."""


class StoreError(SkillGraphError):
    """Neo4j refused an operation, or holds something that this release cannot use."""


class UnreachableError(StoreError):
    """Neo4j did not answer. Readers may go on from their last snapshot."""


class ServerError(StoreError):
    """The private Neo4j server could not be set up, started or stopped."""


class ConflictError(SkillGraphError):
    """Two changes collide, and neither was overwritten."""


class LockedError(ConflictError):
    """An edit touches a locked unit."""


class RunError(SkillGraphError):
    """An environment, a measurement or a training run could not go on."""


def require_extra(extra: str, *modules: str) -> None:
    """Raise an error that names `extra` unless all of `modules` are installed."""
    for module in modules:
        if importlib.util.find_spec(module) is None:
            raise SettingsError(
                f"This needs {module}, which is not installed. "
                f"Run `pip install '.[{extra}]'` in a clone of skillgraph."
            )
