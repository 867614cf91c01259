// locks.cypher: every lock. `former` holds the ids that its unit had in earlier versions.
MATCH (lock:Skillgraph:Lock)
USING SCAN lock:Lock
RETURN lock.unit AS unit, lock.skill AS skill, lock.required AS required, lock.former AS former
ORDER BY unit
