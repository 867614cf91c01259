// supersede.cypher: end the rules or planners with some names at a version, and begin their successors.
UNWIND $rows AS row
OPTIONAL MATCH (old:Skillgraph)
USING INDEX SEEK old:Skillgraph(key)
WHERE old.key STARTS WITH row.stem AND old.until IS NULL
SET old.until = $number
WITH row, old WHERE row.properties IS NOT NULL
CREATE (new:Skillgraph:$($label))
SET new = row.properties, new.key = row.stem + toString($number), new.since = $number
