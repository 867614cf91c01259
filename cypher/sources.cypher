// sources.cypher: the folders that skills were imported from.
MATCH (origin:Skillgraph:Origin)
RETURN origin.source AS source, origin.prefix AS prefix, origin.root AS folder, count(origin.digest) AS skills
ORDER BY source, prefix
