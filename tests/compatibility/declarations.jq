# From clang's syntax tree of the installed headers, a line for each thing that a program can name.
# Fields and enumerators have their position, on which layouts and initializers depend. A function
# that the shared library must define is followed by a tab and its symbol.

def children: [.inner[]? | select(.isImplicit | not)];
def literals: [.. | objects | select(.kind == "IntegerLiteral") | " \(.value)"] | add // "";
def defined_here: .explicitlyDefaulted or .explicitlyDeleted or .pure or .inline or any(.inner[]?; .kind == "CompoundStmt");

def public_members:
  (if .tagUsed == "class" then "private" else "public" end) as $initial
  | [foreach children[] as $member ($initial; if $member.kind == "AccessSpecDecl" then $member.access else . end;
      select(. != "private") | $member)];

def numbered(test): [.[] | select(test)] | to_entries[] | .value + {position: .key};

# A provider's interface may not even grow.
def slots: if any(children[]; .name == "kGuid") then " of \([children[] | select(.kind == "FieldDecl")] | length) slots" else "" end;

def lines($scope):
  (.name // "") as $name
  | if .kind == "NamespaceDecl" then children[] | lines("\($scope)\($name)::")
    elif .kind == "CXXRecordDecl" and .completeDefinition then
      "\(.tagUsed) \($scope)\($name)\([.bases[]? | " : \(.type.qualType)"] | add // "")\(slots)",
      (public_members | (numbered(.kind == "FieldDecl"), (.[] | select(.kind != "FieldDecl")))
        | lines("\($scope)\($name)::"))
    elif .kind == "EnumDecl" then children | numbered(.kind == "EnumConstantDecl")
      | "enumerator \($scope)\($name)::\(.name) \(.position)\(literals)"
    elif .kind == "FieldDecl" then "field \($scope)\($name) \(.position) \(.type.qualType)"
    elif .kind == "VarDecl" then "constant \($scope)\($name)\(literals)"
    elif .kind == "TypeAliasDecl" then "alias \($scope)\($name) \(.type.qualType)"
    elif .kind == "ConceptDecl" then "concept \($scope)\($name)"
    elif .kind | IN("ClassTemplateDecl", "FunctionTemplateDecl", "TypeAliasTemplateDecl") then
      first(children[] | select(.kind | test("^Template|Parm") | not)) | lines($scope)
    elif .kind | test("^(Function|CXX(Method|Constructor|Destructor|Conversion))Decl$") then
      select(.explicitlyDeleted | not)
      | "function \($scope)\($name) \(.type.qualType)\(if defined_here then "" else "\t\(.mangledName)" end)"
    else empty end;

lines("")
