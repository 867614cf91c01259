// dangling_references.cypher: links and dependencies that lead to no skill or file, and rules and locks on no unit.
// $limit = 200  the most rows
CALL () {
  MATCH (unit:Skillgraph:Unit) WHERE unit.needs_skills IS NOT NULL OR unit.missing_files IS NOT NULL
  WITH collect(unit) AS units
  WITH units, COLLECT {
    MATCH (policy:Skillgraph:Policy)
    UNWIND [toLower(policy.name), toLower(last(split(policy.id, '/')))] AS name
    RETURN DISTINCT name
  } AS names
  UNWIND units AS unit
  UNWIND [name IN coalesce(unit.needs_skills, []) WHERE NOT name IN names | ['skill', name]]
       + [path IN coalesce(unit.missing_files, []) | ['file', path]] AS missing
  RETURN unit.id AS id, missing[0] AS kind, missing[1] AS target
  UNION ALL
  MATCH (rule:Skillgraph:VerifierRule)
  WHERE rule.until IS NULL AND NOT EXISTS { (:Skillgraph:Unit {id: rule.unit}) }
  RETURN rule.id AS id, 'rule' AS kind, rule.unit AS target
  UNION ALL
  MATCH (lock:Skillgraph:Lock) WHERE NOT EXISTS { (:Skillgraph:Unit {id: lock.unit}) }
  RETURN lock.skill AS id, 'lock' AS kind, lock.unit AS target
}
RETURN id, kind, target
ORDER BY kind DESC, id, target
LIMIT $limit
