#!/bin/sh
# Builds the hub with nothing from NuGet, and runs it.
set -eu
export DOTNET_ROOT="$PARTS-dotnet/lib/dotnet" HOME="$PWD" DOTNET_CLI_TELEMETRY_OPTOUT=1 \
    DOTNET_CLI_WORKLOAD_UPDATE_NOTIFY_DISABLE=true DOTNET_GENERATE_ASPNET_CERTIFICATE=false \
    DOTNET_SYSTEM_GLOBALIZATION_INVARIANT=1 DOTNET_NOLOGO=1 DOTNET_EnableDiagnostics=0
cp "$(dirname "$0")/signalr.cs" .
echo '<configuration><packageSources><clear/></packageSources></configuration>' > nuget.config
cat > hub.csproj <<END
<Project Sdk="Microsoft.NET.Sdk.Web"><PropertyGroup>
  <TargetFramework>net10.0</TargetFramework><ImplicitUsings>enable</ImplicitUsings>
  <UseAppHost>false</UseAppHost><NuGetAudit>false</NuGetAudit><RunAnalyzers>false</RunAnalyzers>
</PropertyGroup></Project>
END
"$DOTNET_ROOT/dotnet" build -o out --disable-build-servers
exec "$DOTNET_ROOT/dotnet" out/hub.dll --urls "http://127.0.0.1:$PORT"
