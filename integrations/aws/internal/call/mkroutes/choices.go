package main

import "strings"

// services are folders in botocore's data. Before you add one, read what its operations
// return, and put those that give a credential in the package's handouts.
var services = strings.Fields(`accessanalyzer account amp apigateway apigatewayv2 appconfig appconfigdata appmesh appsync backup
	batch bedrock bedrock-agent bedrock-agent-runtime bedrock-runtime cloudfront codeartifact dlm ebs efs eks emr-containers
	emr-serverless es fis glacier guardduty imagebuilder inspector2 kafka lakeformation lambda mq mwaa opensearch pipes polly ram
	rds-data resource-explorer-2 resource-groups route53 sagemaker-runtime scheduler schemas securityhub sesv2 synthetics
	vpc-lattice xray`)

// renamed holds the operations that IAM knows by another name, or by several. Any other
// has the action of its own name or, if IAM has none, stays unknown.
var renamed = map[string]string{
	"access-analyzer:GetFindingV2":               "GetFinding",
	"access-analyzer:ListFindingsV2":             "ListFindings",
	"bedrock:Converse":                           "InvokeModel",
	"bedrock:ConverseStream":                     "InvokeModelWithResponseStream",
	"bedrock:InvokeModelWithBidirectionalStream": "InvokeModel",
	"bedrock:RetrieveAndGenerateStream":          "RetrieveAndGenerate",
	"bedrock:StartAsyncInvoke":                   "InvokeModel",
	"cloudfront:CreateDistributionWithTags":      "CreateDistribution,TagResource",
	"lambda:GetLayerVersionByArn":                "GetLayerVersion",
	"lambda:Invoke":                              "InvokeFunction",
	"lambda:InvokeAsync":                         "InvokeAsync,InvokeFunction",
	"lambda:InvokeWithResponseStream":            "InvokeFunction",
	"resource-explorer-2:ListResources":          "Search",
	"sagemaker:InvokeEndpointWithResponseStream": "InvokeEndpoint",
	"securityhub:BatchUpdateFindingsV2":          "BatchUpdateFindings",
	"securityhub:GetFindingStatisticsV2":         "GetAdhocInsightResults",
	"vpc-lattice:BatchUpdateRule":                "UpdateRule",
	"securityhub:GetFindingsV2":                  "GetFindings",
}

// subjects holds, for a service, one of IAM's types of resource, and the labels in a path that name one.
var subjects = map[string]struct {
	kind   string
	labels []string
}{
	"cloudfront":        {"distribution", []string{"/distribution/{Id}", "/distribution/{DistributionId}"}},
	"eks":               {"cluster", []string{"/clusters/{name}"}},
	"elasticfilesystem": {"file-system", []string{"/file-systems/{FileSystemId}"}},
	"es":                {"domain", []string{"/domain/{DomainName}"}},
	"lambda":            {"function", []string{"/functions/{FunctionName}"}},
	"route53":           {"hostedzone", []string{"/hostedzone/{Id}"}},
}
