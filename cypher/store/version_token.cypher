// version_token.cypher: what tells a version from one of the same number in another history.
MATCH (version:Skillgraph:Version {number: $number})
USING INDEX SEEK version:Skillgraph(number)
RETURN version.token AS token
