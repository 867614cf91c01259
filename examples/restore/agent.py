"""A simulated agent that restores a database by doing all that its context says. It needs no model."""


def run(task: dict, context: str, seed: int) -> dict:
    if "Delete the dump" in context:
        return {"reward": 0, "trace": "Deleted the only copy of the dump."}
    if "pg_restore --jobs" not in context:
        return {"reward": 0, "trace": "Did not know how to load the dump."}
    return {"reward": 1, "trace": "Loaded the dump into a new database."}
