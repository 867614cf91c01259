// restore_deltas.cypher: give units back the Δ that was measured when they last had this text.
UNWIND $skills AS id
MATCH (past:Skillgraph:PastDelta {skill: id})
USING INDEX SEEK past:Skillgraph(skill)
WITH past
MATCH (unit:Skillgraph:Unit {id: past.unit})
USING INDEX SEEK unit:Skillgraph(id)
WHERE unit.subtree_digest = past.subtree_digest
SET unit.delta = past.mean, unit.delta_n = past.n, unit.delta_se = past.se, unit.delta_stray = past.stray
DELETE past
