openapi: 3.0.3
info: {title: A document for the tests to break, version: v1}
paths:
  /things/{name}:
    parameters:
      - {name: name, in: path, required: true, schema: {type: string, maxLength: 63}}
    post:
      parameters:
        - {name: limit, in: query, schema: {type: integer}}
      requestBody:
        content:
          application/json:
            schema:
              allOf:
                - type: object
                  required: [id]
                  properties:
                    id: {type: string}
                - type: object
                  properties:
                    size: {type: integer, maximum: 10, default: 1}
                    policy: {type: string, enum: [Never, Always]}
      responses:
        "200":
          description: Done.
          content:
            application/json:
              schema:
                type: object
                properties:
                  state: {type: string, enum: [Held, Confirmed]}
                  reason: {type: string}
        "409": {description: Refused.}
