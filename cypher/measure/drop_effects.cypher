// drop_effects.cypher: remove a domain's MEASURED edges that came from any environment but this one.
MATCH (:Skillgraph:Task)-[m:MEASURED {domain: $domain}]->(unit:Skillgraph:Unit)
WHERE m.environment <> $environment
DELETE m
RETURN unit.id AS unit, count(*) AS edges
