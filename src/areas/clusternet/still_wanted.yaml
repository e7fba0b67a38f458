# Clusternet v0.11 to v0.16 takes a chart that is missing from its cache out of the Helm Description, and deletes the
# Description if that was its only one. Every legitimate cascade has by then deleted the Base or taken the chart out.
matchConstraints:
  resourceRules:
    - apiGroups: [apps.clusternet.io]
      operations: [UPDATE, DELETE]
      resources: [descriptions]
matchConditions:
  - name: by-clusternet
    expression: "request.userInfo.username in $CLUSTERNET"
  - name: of-this-base
    expression: >-
      oldObject.?spec.?deployer.orValue('') == 'Helm'
      && oldObject.metadata.?ownerReferences.orValue([]).exists(owner, owner.uid == params.metadata.uid)
variables:
  - name: wanted
    expression: >-
      has(params.metadata.deletionTimestamp) || has(oldObject.metadata.deletionTimestamp) ? []
      : params.?spec.?feeds.orValue([]).filter(feed, feed.?kind.orValue('') == 'HelmChart')
      .map(feed, feed.?namespace.orValue('') + '/' + feed.name)
validations:
  - expression: "object != null || size(variables.wanted) == 0"
    message: its Base is alive and still lists a chart; take the chart out of the Subscription's feeds first
  - expression: >-
      object == null || oldObject.spec.?charts.orValue([]).all(chart,
      !((chart.namespace + '/' + chart.name) in variables.wanted) || chart in object.spec.?charts.orValue([]))
    message: this drops a chart that its Base still lists; take the chart out of the Subscription's feeds first
