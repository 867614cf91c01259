// proposals.cypher: the candidates that evolution has judged, rejected ones too, the latest first.
// $limit = 50  the most candidates to return
MATCH (proposal:Skillgraph:Proposal)
RETURN proposal.id AS id, proposal.status AS status, proposal.reason AS reason, proposal.verdict AS verdict,
       proposal.selection_gain AS selection_gain, proposal.confirmation_gain AS confirmation_gain, proposal.p AS p
ORDER BY proposal.time DESC, id
LIMIT $limit
