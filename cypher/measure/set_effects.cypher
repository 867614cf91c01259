// set_effects.cypher: Δ for tasks and units, on those units that still have the text that was measured.
UNWIND $effects AS row
MATCH (task:Skillgraph {key: row.task})
MATCH (unit:Skillgraph:Unit {id: row.unit})
USING INDEX unit:Skillgraph(id)
WHERE unit.subtree_digest = row.subtree_digest
MERGE (task)-[m:MEASURED {domain: $domain}]->(unit)
SET m += row.effect, m.environment = $environment
