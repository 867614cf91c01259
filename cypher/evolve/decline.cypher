// decline.cypher: a person rejects proposals, which are then never made again.
UNWIND $ids AS id
MATCH (proposal:Skillgraph {key: 'proposal:' + id})
USING INDEX SEEK proposal:Skillgraph(key)
SET proposal.status = 'rejected', proposal.declined = true, proposal.verdict = $verdict
