// delete_tag.cypher: remove a tag.
MATCH (tag:Skillgraph {key: 'tag:' + $name})
USING INDEX SEEK tag:Skillgraph(key)
DETACH DELETE tag
