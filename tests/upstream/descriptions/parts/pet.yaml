Pet:
  allOf:
    - $ref: "#/Stored"
    - type: object
      required: [id, name]
      properties:
        name: {type: string}
        age: {type: integer, minimum: 0, exclusiveMinimum: true}
        size: {type: string, enum: [small, large], nullable: true}
        nickname: {type: string, nullable: true}
        colour: {type: string}
Stored:
  type: object
  properties:
    id: {type: integer, readOnly: true}
