// set_effects.cypher: Δ for tasks and units, on those units that still have the text that was measured.
UNWIND $effects AS row
MATCH (task:Skillgraph {key: row.task})
USING INDEX SEEK task:Skillgraph(key)
MATCH (unit:Skillgraph:Unit {id: row.unit})
USING INDEX SEEK unit:Skillgraph(id)
WHERE unit.subtree_digest = row.subtree_digest
MERGE (task)-[m:MEASURED {domain: $domain}]->(unit)
SET m += row.effect, m.environment = $environment
