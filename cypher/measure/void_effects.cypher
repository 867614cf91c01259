// void_effects.cypher: remove a domain's MEASURED edges between these tasks and units.
UNWIND $pairs AS pair
MATCH (:Skillgraph {key: pair.task})-[m:MEASURED {domain: $domain}]->(unit:Skillgraph:Unit)
WHERE unit.id = pair.unit
DELETE m
RETURN DISTINCT unit.id AS unit
