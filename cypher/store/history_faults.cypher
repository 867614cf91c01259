// history_faults.cypher: whatever keeps history from being one whole line, up to version $latest.
UNWIND range(1, $latest) AS number
OPTIONAL MATCH (version:Skillgraph:Version {number: number})
USING INDEX SEEK version:Skillgraph(number)
WITH number, collect(version) AS found
WITH number, found, head(found) AS version
WHERE size(found) <> 1
   OR [(version)-[:PARENT]->(parent:Skillgraph) | parent.number] <> [n IN [number - 1] WHERE n > 0]
   OR NOT EXISTS { (version)-[:INCLUDES]->(:Edit) }
RETURN null AS skill, 'Version ' + toString(number) + ' is missing, doubled, empty or cut off from its parent' AS fault
UNION ALL
MATCH (version:Skillgraph:Version) WHERE NOT coalesce(1 <= version.number <= $latest, false)
RETURN null AS skill, 'A version lies beyond the head' AS fault
UNION ALL
MATCH (version:Skillgraph:Version)-[:INCLUDES]->(edit:Skillgraph:Edit {subject: 'skill'})
WHERE NOT EXISTS { (edit)-[:PRODUCED]->(:Revision) }
RETURN null AS skill, 'Version ' + toString(version.number) + ' has lost its revision of ' + edit.unit AS fault
UNION ALL
MATCH (revision:Skillgraph:Revision)
WHERE NOT EXISTS {
  MATCH (version:Version)-[:INCLUDES]->(:Edit)-[:PRODUCED]->(revision) WHERE version.number = revision.version
}
RETURN null AS skill, 'The ' + coalesce(revision.key, 'revision with no key') + ' belongs to no version' AS fault
UNION ALL
CALL () {
  MATCH (holder:Skillgraph:Revision) RETURN holder
  UNION ALL
  MATCH (holder:Skillgraph:Origin) RETURN holder
}
UNWIND holder.blobs AS digest
OPTIONAL MATCH (blob:Skillgraph {key: 'blob:' + digest})
USING INDEX SEEK blob:Skillgraph(key)
WITH holder WHERE blob IS NULL
RETURN DISTINCT null AS skill, 'The ' + holder.key + ' has lost a file' AS fault
