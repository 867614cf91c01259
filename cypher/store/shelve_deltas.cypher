// shelve_deltas.cypher: take the evidence off units whose text is about to change, and keep their Δ aside.
UNWIND $elements AS element
MATCH (unit) WHERE elementId(unit) = element
CALL (unit) {
  MATCH (unit)<-[measured:MEASURED]-(:Skillgraph)
  DELETE measured
}
WITH unit WHERE unit.delta IS NOT NULL
MERGE (past:Skillgraph:PastDelta {key: 'delta:' + coalesce(unit.subtree_digest, '') + ':' + unit.id})
SET past.unit = unit.id, past.skill = unit.skill, past.subtree_digest = unit.subtree_digest,
    past.mean = unit.delta, past.n = unit.delta_n, past.se = unit.delta_se, past.stray = unit.delta_stray
REMOVE unit.delta, unit.delta_n, unit.delta_se, unit.delta_stray
