// write_deltas.cypher: set or remove Δ on the units that still have the text that was measured.
UNWIND $deltas AS row
MATCH (unit:Skillgraph:Unit {id: row.unit})
USING INDEX SEEK unit:Skillgraph(id)
WHERE unit.subtree_digest = row.subtree_digest
SET unit.delta = row.mean, unit.delta_n = row.n, unit.delta_se = row.se, unit.delta_stray = row.stray
RETURN count(unit) AS written
