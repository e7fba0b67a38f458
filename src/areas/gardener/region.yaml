# One policy for CloudProfiles and one for NamespacedCloudProfiles, which hold their parent's regions in their status.
matchConstraints:
  resourceRules:
    - apiGroups: [core.gardener.cloud]
      operations: [CREATE, UPDATE]
      resources: [shoots, shoots/binding]
matchConditions:
  - name: of-this-profile
    expression: "params.metadata.name in $PROFILES"
variables:
  - name: regions
    expression: "$REGIONS.filter(region, region.name == object.?spec.?region.orValue(''))"
  - name: lacking
    expression: >-
      $WANTED.filter(name, !variables.regions.exists(region, name in $REGION_OFFERS)
      && (oldObject == null || !(name in $HAD)
      || oldObject.?spec.?region.orValue('') != object.?spec.?region.orValue('')))
validations:
  - expression: "size(variables.lacking) == 0"
    message: the shoot's region does not comply with its access restrictions
    messageExpression: >-
      'needs ' + variables.lacking[0] + '; region ' + object.?spec.?region.orValue('')
      + ' does not comply: profile ' + params.metadata.name + ' does not offer it there'
