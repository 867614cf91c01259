// set_locks.cypher: remove some locks, and make or change others.
CALL () {
  UNWIND $removed AS unit
  MATCH (lock:Skillgraph {key: 'lock:' + unit})
  USING INDEX SEEK lock:Skillgraph(key)
  DETACH DELETE lock
}
UNWIND $locks AS row
MERGE (lock:Skillgraph:Lock {key: 'lock:' + row.unit})
SET lock += row
