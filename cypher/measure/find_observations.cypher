// find_observations.cypher: the finished rollouts among $keys.
UNWIND $keys AS key
MATCH (o:Skillgraph {key: 'observation:' + key})
USING INDEX SEEK o:Skillgraph(key)
RETURN key, o.reward AS reward, coalesce(o.output, '') AS output, coalesce(o.trace, '') AS trace,
       coalesce(o.feedback, '') AS feedback, o.tokens AS tokens
