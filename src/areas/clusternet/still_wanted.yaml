# Clusternet v0.11 to v0.16 deletes a Helm Description when a chart is missing from its cache.
# Every legitimate cascade has by then deleted the Base or taken its last chart out.
matchConstraints:
  resourceRules:
    - apiGroups: [apps.clusternet.io]
      operations: [DELETE]
      resources: [descriptions]
matchConditions:
  - name: by-clusternet
    expression: "request.userInfo.username in $CLUSTERNET"
  - name: of-this-base
    expression: >-
      oldObject.?spec.?deployer.orValue('') == 'Helm'
      && oldObject.metadata.?ownerReferences.orValue([]).exists(owner, owner.uid == params.metadata.uid)
validations:
  - expression: >-
      has(params.metadata.deletionTimestamp) || has(oldObject.metadata.deletionTimestamp)
      || !params.?spec.?feeds.orValue([]).exists(feed, feed.?kind.orValue('') == 'HelmChart')
    message: its Base is alive and still lists a chart; take the chart out of the Subscription's feeds first
