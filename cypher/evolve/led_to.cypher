// led_to.cypher: the revisions and rules that the tasks in $keys motivated, or lent words to.
UNWIND $keys AS key
MATCH (task:Skillgraph {key: key})
USING INDEX SEEK task:Skillgraph(key)
CALL (task) {
  MATCH (task)<-[:ABOUT]-(:Skillgraph:GapReport)<-[:MOTIVATED_BY]-(edit:Skillgraph:Edit)
  RETURN edit
  UNION
  MATCH (task)<-[drew:DREW_ON]-(proposal:Skillgraph:Proposal)-[:BECAME]->()-[:INCLUDES]->(edit:Skillgraph:Edit)
  WHERE edit.reason ENDS WITH '(proposal ' + proposal.id + ')' AND coalesce(drew.skill, edit.unit) = edit.unit
  RETURN edit
}
MATCH (version:Skillgraph:Version)-[:INCLUDES]->(edit)-[:PRODUCED]->(product:Skillgraph)
RETURN DISTINCT version.number AS version, edit.subject AS subject, edit.op AS op,
       coalesce(product.skill, edit.unit) AS id
ORDER BY version, id
