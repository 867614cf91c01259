// deltas.cypher: every Δ at the head, and with $past those of earlier texts too.
MATCH (unit:Skillgraph:Unit)
USING INDEX unit:Skillgraph(delta)
WHERE unit.delta IS NOT NULL
RETURN unit.id AS unit, unit.skill AS skill, unit.subtree_digest AS subtree_digest,
       unit.delta AS mean, coalesce(unit.delta_n, 0) AS n, coalesce(unit.delta_se, 0.0) AS se,
       coalesce(unit.delta_stray, false) AS stray
UNION ALL
MATCH (past:Skillgraph:PastDelta) USING SCAN past:PastDelta WHERE $past
RETURN past.unit AS unit, past.skill AS skill, past.subtree_digest AS subtree_digest,
       past.mean AS mean, coalesce(past.n, 0) AS n, coalesce(past.se, 0.0) AS se,
       coalesce(past.stray, false) AS stray
