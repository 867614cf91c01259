// find_version.cypher: the version that was committed with a token, if any, and its skills.
MATCH (version:Skillgraph:Version {key: 'version:' + $token})
USING INDEX SEEK version:Skillgraph(key)
RETURN version.number AS number,
       COLLECT { MATCH (version)-[:INCLUDES]->()-[:PRODUCED]->(r:Revision) RETURN DISTINCT r.skill } AS skills
