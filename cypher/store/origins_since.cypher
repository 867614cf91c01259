// origins_since.cypher: the origins that were written after a stamp.
MATCH (origin:Skillgraph:Origin)
USING INDEX SEEK origin:Skillgraph(stamp)
WHERE origin.stamp > $stamp
RETURN properties(origin) AS origin
