// record.cypher: store judged candidates. A person's rejection stands, and a deferral replaces no verdict.
UNWIND $rows AS row
MERGE (proposal:Skillgraph:Proposal {key: 'proposal:' + row.properties.id})
WITH proposal, row
WHERE proposal.declined IS NULL
  AND NOT (row.properties.status = 'deferred' AND coalesce(proposal.status, '') IN ['pending', 'committed'])
SET proposal += row.properties, proposal.time = datetime()
WITH proposal, row
CALL (proposal, row) {
  UNWIND row.gaps AS key
  MATCH (gap:Skillgraph {key: key})
  USING INDEX SEEK gap:Skillgraph(key)
  MERGE (proposal)-[:ADDRESSES]->(gap)
}
CALL (proposal, row) {
  UNWIND row.sources AS source
  MATCH (task:Skillgraph {key: source.key})
  USING INDEX SEEK task:Skillgraph(key)
  MERGE (proposal)-[drew:DREW_ON]->(task)
  SET drew.skill = source.skill
}
CALL (proposal, row) {
  MATCH (version:Skillgraph:Version {number: row.properties.committed_as})
  USING INDEX SEEK version:Skillgraph(number)
  MERGE (proposal)-[:BECAME]->(version)
}
